package mount

import (
	"runtime"
	"time"
)

const (
	mostStreams  = 256
	mostRequests = 128
	// A window is cut into about windowParts requests, as a store limits each connection's speed.
	windowParts = 16
	leastPart   = 1 << 20
	// convincingRun is more than the kernel reads around one random access.
	convincingRun = 3 * requestBytes
	// convincingReads is more than a program makes for one record.
	convincingReads = 4
	// convincingFiles is more than the files of one sample, which are neighbours in a shuffled dataset too.
	convincingFiles = 4
	// memberGap allows for the headers, and a small unread member, between two members of an archive.
	memberGap = 64 << 10
)

// mostWindow follows the cores, which limit how fast bytes pass: more would only cost page faults.
var mostWindow = int64(min(max(runtime.GOMAXPROCS(0), 2), 8)) * 64 << 20

// stream is a series of reads of which each starts about where the last one ended.
type stream struct {
	file   span
	thread uint32
	used   time.Time
	// at is where in the file's blob the reads have got to, and run is how many bytes they took.
	at, run   int64
	fromStart bool
	// reads counts the direct ones.
	reads int
	// files counts those that were read to their end before this one.
	files int

	// Read-ahead may be some blobs further. The blobs lie end to end, each padded to whole pages:
	// the file's starts at base, and all before front, which lies in the one at frontBase, has been requested.
	base, front, frontBase int64
	frontBlob              *blob
}

// streams tells sequential readers from random ones. It is one table for all files, as one reader may pass
// through many files, and many may share one.
type streams struct{ all []*stream }

// note returns the stream that a read belongs to.
func (t *streams) note(file span, from, to int64, who caller) *stream {
	s := t.find(file, from, to, who.thread)
	s.thread, s.used = who.thread, time.Now()
	if who.direct && to > s.at {
		s.reads++
	}
	s.at, s.run = max(s.at, to), s.run+min(to-from, max(0, to-s.at))
	s.fromStart = s.fromStart || from == file.from
	if end := s.base + padded(s.at); s.front <= end {
		s.front, s.frontBase, s.frontBlob = end, s.base, file.blob
	}
	return s
}

func (t *streams) find(file span, from, to int64, thread uint32) *stream {
	var latest *stream
	for _, s := range t.all {
		// The kernel's requests overtake each other, and leave out what it has cached.
		slack := min(max(s.run, to-from), 4*requestBytes)
		if s.file == file && s.at-slack <= to && from <= s.at+slack && (from > file.from || s.at < file.to) {
			return s
		}
		if s.thread == thread && (latest == nil || s.used.After(latest.used)) {
			latest = s
		}
	}
	if latest != nil && from-file.from <= 2*requestBytes && latest.leadsTo(file) {
		if file.blob != latest.file.blob {
			latest.base += padded(latest.file.blob.size)
		}
		latest.file, latest.at = file, file.from
		latest.files++
		return latest
	}
	s := &stream{file: file, at: from}
	if len(t.all) < mostStreams {
		t.all = append(t.all, s)
	} else {
		t.all[t.weakest()] = s
	}
	return s
}

// leadsTo reports whether the stream has finished its file, and the given one comes next.
func (s *stream) leadsTo(file span) bool {
	if file.blob == s.file.blob {
		return file.from >= s.file.to && file.from-s.at <= memberGap
	}
	return file.blob == s.file.blob.next && s.at == s.file.to && s.fromStart
}

// weakest is the stream to forget: the oldest, where a long one counts as younger than a crowd of random reads.
func (t *streams) weakest() (weakest int) {
	worth := func(s *stream) time.Time {
		if s.run > convincingRun {
			return s.used.Add(abandonedAfter)
		}
		return s.used
	}
	for i, s := range t.all {
		if worth(s).Before(worth(t.all[weakest])) {
			weakest = i
		}
	}
	return weakest
}

// busy counts the streams that share the memory with s, which is one of them.
func (t *streams) busy(s *stream) int64 {
	count := int64(1)
	for _, other := range t.all {
		if other != s && other.run > convincingRun && other.front > other.base+padded(other.at) && s.used.Sub(other.used) < abandonedAfter/4 {
			count++
		}
	}
	return count
}

// window is how far to read ahead. A reader that began at a file's start is soon trusted to want all of it.
func (s *stream) window() int64 {
	if s.fromStart && (s.run > pageBytes || s.files >= convincingFiles) {
		return 8 * max(s.run, int64(s.files)*pageBytes)
	}
	if s.reads >= convincingReads && s.run > pageBytes {
		return 2 * s.run
	}
	return 2 * (s.run - convincingRun)
}

func (s *stream) crossesFiles() bool {
	return s.files >= convincingFiles || s.files > 0 && s.run > convincingRun
}

// readAhead requests what the stream's window holds, as far as memory allows.
func (f *fetcher) readAhead(s *stream) {
	window := s.window()
	if window <= 0 {
		return
	}
	window = padded(min(window, mostWindow, int64(f.capacity)*pageBytes*3/4/f.streams.busy(s)))
	part := padded(min(max(window/windowParts, leastPart), mostWindow/(2*windowParts), window/2))
	for goal := s.base + padded(s.at) + window; f.requests < mostRequests; {
		b, from := s.frontBlob, s.front-s.frontBase
		to := min(from+part, b.size)
		if !s.crossesFiles() {
			to = min(to, s.file.to)
		}
		if from >= to {
			if !s.crossesFiles() || b.next == nil {
				return
			}
			s.frontBlob, s.frontBase = b.next, s.front
			continue
		}
		first, end := pagesOf(from, to)
		if s.frontBase+to > goal || !f.canSpare(int(end-first)) {
			return
		}
		f.request(b, first, end)
		s.front = s.frontBase + padded(to)
	}
}
