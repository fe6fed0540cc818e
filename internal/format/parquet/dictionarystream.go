package parquet

import "slices"

// streamDictionary serves the only page that uses a large dictionary. Writers add entries in the order of
// their first use, so only those that are used again need to be kept.
func (l *leaf) streamDictionary(in *input, h header, runs *hybrid) (valueReader, error) {
	if _, _, err := l.openStream(in, l.largeHeader); err != nil {
		return nil, err
	}
	indexes, err := l.wantedIndexes(h, runs)
	if err != nil {
		return nil, err
	}
	// late counts the uses of each entry that come after the stream has passed it.
	late, highest := map[uint32]int{}, int64(-1)
	var awaited []uint32
	for _, index := range indexes {
		if int64(index) > highest {
			highest = int64(index)
		} else if late[index]++; late[index] == 1 {
			awaited = append(awaited, index)
		}
	}
	slices.Sort(awaited)

	s, kept := l.page.stream, map[uint32][]byte{}
	read := func(index uint32, lasting bool) ([]byte, error) {
		if int64(index) > s.next {
			if err := s.seek(int64(index)); err != nil {
				return nil, err
			}
			l.aim()
		}
		return s.value(lasting)
	}
	entry := func(index uint32) (value []byte, err error) {
		if int64(index) < s.next {
			value = kept[index]
			if late[index]--; late[index] == 0 {
				delete(kept, index)
			}
			return value, nil
		}
		for ; len(awaited) > 0 && awaited[0] <= index; awaited = awaited[1:] {
			if kept[awaited[0]], err = read(awaited[0], true); err != nil {
				return nil, err
			}
		}
		if int64(index) < s.next {
			return kept[index], nil
		}
		return read(index, false)
	}
	return func(out *batch, n int) error {
		if n > len(indexes) {
			return errFewValues
		}
		for _, index := range indexes[:n] {
			value, err := entry(index)
			if err != nil {
				return err
			}
			out.add(value)
		}
		indexes = indexes[n:]
		return nil
	}, nil
}

// wantedIndexes moves to the first row that is wanted, and decodes the indexes from there to the last.
func (l *leaf) wantedIndexes(h header, runs *hybrid) ([]uint32, error) {
	skipped, err := l.skipLevels()
	if err != nil {
		return nil, err
	}
	levels, defs := h.values, hybrid{}
	if l.rep == 0 {
		levels = min(l.to, l.page.endRow) - l.row
	}
	if l.def > 0 {
		defs = *l.page.defs
	}
	wanted, err := l.countValues(&defs, levels)
	if err != nil {
		return nil, err
	}
	indexes, err := appendRuns([]uint32(nil), runs, int(skipped+wanted), uint32(l.largeHeader.values))
	return slices.Clone(indexes[skipped:]), err
}
