package bridge

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A segment is the shared memory of one batch: its decoded tensors, and then the rest, as layout.go has it.
// Pixels are written once, and any other value is copied once, from the read buffer to here.
type segment struct {
	file   *os.File
	memory []byte
	// touched is how much of it is resident.
	touched int64
	// decoded is what the tensors of the current batch take.
	decoded int64
	// mapped means that the reader has been sent file.
	mapped bool
}

// room starts a batch, and returns the memory for its tensors.
func (s *segment) room(decoded, rest int64) ([]byte, error) {
	s.decoded = 0
	if err := s.grow(decoded + rest); err != nil {
		return nil, err
	}
	s.decoded = decoded
	return s.memory[:decoded], nil
}

// write adds the rest of the batch. It returns a file if the reader must map a new one, even for no rows.
func (s *segment) write(l *layout) (fresh *os.File, err error) {
	if err := s.grow(max(1, s.decoded+l.size)); err != nil {
		return nil, err
	}
	s.touched = max(s.touched, s.decoded+l.size)
	if err := l.write(s.memory[s.decoded:]); err != nil {
		return nil, err
	}
	if !s.mapped {
		s.mapped, fresh = true, s.file
	}
	return fresh, nil
}

// grow keeps the tensors. Pages cost nothing until they are touched, so room to spare is free.
func (s *segment) grow(size int64) error {
	if size <= int64(len(s.memory)) {
		return nil
	}
	larger := segment{decoded: s.decoded}
	if err := larger.allocate(size + size/2 + 64<<10); err != nil {
		larger.free()
		return fmt.Errorf("cannot get %d bytes of shared memory for a batch: %w", size, err)
	}
	copy(larger.memory, s.memory[:s.decoded])
	s.free()
	*s = larger
	return nil
}

func (s *segment) allocate(size int64) (err error) {
	if s.file, err = anonymousFile(); err != nil {
		return err
	}
	if err := s.file.Truncate(size); err != nil {
		return err
	}
	s.memory, err = unix.Mmap(int(s.file.Fd()), 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return err
}

func (s *segment) free() {
	if s.memory != nil {
		_ = unix.Munmap(s.memory) // fails only on memory that is not mapped
	}
	if s.file != nil {
		s.file.Close()
	}
	*s = segment{}
}
