package zip

import (
	"archive/zip"
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/format/formattest"
	"headrace/internal/source"
	"headrace/internal/table"
)

type (
	row   = formattest.Row
	files = map[string][]byte
)

// pack makes a zip of names and contents, in turns.
func pack(method uint16, members ...string) []byte {
	var out bytes.Buffer
	writer := zip.NewWriter(&out)
	writer.RegisterCompressor(zstd.ZipMethodWinZip, zstd.ZipCompressor())
	for i := 0; i < len(members); i += 2 {
		member, err := writer.CreateHeader(&zip.FileHeader{Name: members[i], Method: method})
		if err != nil {
			panic(err)
		}
		_, _ = member.Write([]byte(members[i+1]))
	}
	writer.Close()
	return out.Bytes()
}

func list(archive []byte, inside string) *source.Listing {
	listing := formattest.NewMemory(files{"a.zip": archive}).Listing("a.zip")
	listing.Inside = inside
	return listing
}

func column(t *testing.T, listing *source.Listing, options format.Options, name string) (values []any) {
	t.Helper()
	rows, err := formattest.Read(t.Context(), Format, listing, options)
	require.NoError(t, err)
	for _, row := range rows {
		values = append(values, row[name])
	}
	return values
}

func TestAgreesWithTheReference(t *testing.T) {
	for _, name := range []string{"stored", "deflated", "bzip2", "zip64", "descriptors"} {
		t.Run(name, func(t *testing.T) {
			formattest.Expect(t, Format, "testdata/"+name+".zip", format.Options{}, "testdata/pets.jsonl")
			formattest.Run(t, Format, "testdata/"+name+".zip", format.Options{})
		})
	}
	formattest.Run(t, Format, "testdata/deflated.zip::pets/*/*.jpg", format.Options{Settings: map[string]string{"sample": "folder"}})
}

func TestUnusualArchives(t *testing.T) {
	plain := pack(deflated, "a.txt", "one")
	for name, archive := range map[string][]byte{
		"zstd":             pack(zstd.ZipMethodWinZip, "a.txt", "one"),
		"self-extracting":  slices.Concat([]byte("#!/bin/sh\n"), plain),
		"padded":           slices.Concat(plain, make([]byte, 100)),
		"magic in comment": slices.Concat(plain[:len(plain)-2], []byte("\x1e\x00"+endMagic+strings.Repeat("x", 26))),
	} {
		require.Equal(t, []any{formattest.Digest([]byte("one"))}, column(t, list(archive, ""), format.Options{}, "data"), name)
	}
	names := pack(stored, `dir\caf`+"\x82.txt", "", "./dir/é.txt", "", `dir\sub\`, "")
	require.Equal(t, []any{"dir/café.txt", "dir/é.txt"}, column(t, list(names, ""), format.Options{}, table.Key))
}

func TestInside(t *testing.T) {
	archive := pack(stored, "a/1.jpg", "", "a/b/2.jpg", "", "a/3.png", "", "ab/[4].jpg", "", "a/README", "", "__MACOSX/a/._1.jpg", "")
	for inside, want := range map[string][]any{
		"a/":         {"a/1.jpg", "a/b/2.jpg", "a/3.png"},
		"/a/*.jpg":   {"a/1.jpg"},
		"**/*.jpg":   {"a/1.jpg", "a/b/2.jpg", "ab/[4].jpg"},
		"ab/[4].jpg": {"ab/[4].jpg"},
		"a/README":   {"a/README"},
	} {
		require.Equal(t, want, column(t, list(archive, inside), format.Options{}, table.Key), inside)
	}
	_, err := Format.Open(t.Context(), list(archive, "*.png"), format.Options{})
	require.ErrorContains(t, err, `a.zip has no member at "*.png"`)
}

func TestAFolderAsASample(t *testing.T) {
	archive := pack(deflated, "s2/b", "1", "s1/a", "2", "s2/a", "3")
	digest := func(text string) any { return formattest.Digest([]byte(text)) }
	rows, err := formattest.Read(t.Context(), Format, list(archive, ""), format.Options{Settings: map[string]string{"sample": "folder"}})
	require.NoError(t, err)
	require.Equal(t, []row{
		{table.Key: "s2", "names": []any{"a", "b"}, "data": []any{digest("3"), digest("1")}},
		{table.Key: "s1", "names": []any{"a"}, "data": []any{digest("2")}},
	}, rows)
}

func TestLabelsAgreeAcrossZips(t *testing.T) {
	all, want := files{}, []any{}
	for i := range 2 * surveyed {
		all[fmt.Sprintf("%02d.zip", i)] = pack(stored, fmt.Sprintf("part%d/class%02d/x.jpg", i, i), "")
		want = append(want, int64(i))
	}
	require.Equal(t, want, column(t, formattest.NewMemory(all).Listing(), format.Options{}, "label"))
}

func TestSplitsAreNotMixed(t *testing.T) {
	for _, all := range []files{
		{"a.zip": pack(stored, "train/1", "", "val/2", "")},
		{"a.zip": pack(stored, "train/1", ""), "b.zip": pack(stored, "val/2", "")},
		{"train2017.zip": pack(stored, "1", ""), "val2017.zip": pack(stored, "val/2", "")},
	} {
		listing := formattest.NewMemory(all).Listing()
		_, err := Format.Open(t.Context(), listing, format.Options{})
		require.ErrorContains(t, err, "train, val")
		require.Equal(t, []any{"val/2"}, column(t, listing, format.Options{Split: "val"}, table.Key))
	}
}

func TestRequests(t *testing.T) {
	var members []string
	for i := range 70_000 { // more than a zip without zip64 can count
		members = append(members, fmt.Sprint(i), "x")
	}
	memory := formattest.NewMemory(files{"a.zip": pack(stored, members...)})
	dataset, err := formattest.Open(t.Context(), Format, memory.Listing(), format.Options{})
	require.NoError(t, err)
	require.EqualValues(t, 70_000, dataset.Layouts[0].Count)
	require.EqualValues(t, 2, memory.Requests.Swap(0))

	dataset.Layouts[0].Count = 300
	rows, faults, err := dataset.Rows(t.Context())
	require.NoError(t, err)
	require.Empty(t, faults)
	require.Equal(t, "299", rows[299][table.Key])
	require.EqualValues(t, 3, memory.Requests.Load(), "one for each span of 100")
}

func TestABadMemberIsAFaultOfItsRow(t *testing.T) {
	for _, method := range []uint16{stored, deflated} {
		for _, damage := range []int{0, localSize + 3} {
			archive := pack(method, "a", "one", "b", "second", "c", "three")
			second := 1 + bytes.Index(archive[1:], []byte(localMagic))
			archive[second+damage] ^= 0xff
			dataset, err := formattest.Open(t.Context(), Format, list(archive, ""), format.Options{})
			require.NoError(t, err)
			_, faults, err := dataset.Rows(t.Context())
			require.NoError(t, err)
			require.Len(t, faults, 1)
			require.ErrorContains(t, faults[1], fmt.Sprintf(`a.zip at byte %d: member "b"`, second))
		}
	}
}

func TestRefusals(t *testing.T) {
	fixtures, whole := formattest.Files(t, "testdata"), pack(deflated, "a", "one", "b", "two")
	patch := func(magic string, at int, text string) []byte {
		archive := bytes.Clone(whole)
		copy(archive[bytes.LastIndex(archive, []byte(magic))+at:], text)
		return archive
	}
	nested := pack(stored, "inner.zip", string(whole), "b", "two")
	for _, c := range []struct {
		archive []byte
		want    string
	}{
		{fixtures["encrypted.zip"], "it is encrypted"},
		{fixtures["lzma.zip"], "method 14"},
		{whole[:len(whole)-5], "truncated"},
		{nested[:len(nested)-endSize], "truncated"},
		{nil, "truncated"},
		{patch(centralMagic, 42, "\x00"), "overlaps"},
		{patch(centralMagic, 27, "\x7f"), "claims to unpack"},
		{patch(centralMagic, 28, "\xff"), "directory is corrupt"},
		{patch(endMagic, 4, "\x01"), "split zip"},
		{patch(endMagic, 10, "\x09"), "directory is corrupt"},
		{patch(endMagic, 15, "\x7f"), "past the limit"},
		{[]byte("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"},
	} {
		_, err := Format.Open(t.Context(), list(c.archive, ""), format.Options{})
		require.ErrorContains(t, err, "memory://a.zip at byte ", c.want)
		require.ErrorContains(t, err, c.want)
	}
}

func TestDetect(t *testing.T) {
	archive := pack(stored, "a", "x")
	claimed := []files{{"A.ZIP": archive, "README.md": make([]byte, 999)}, {"download": archive}, {"cut.zip": archive[:2]}}
	others := []files{{"a.npz": archive}, {"a.jpg": make([]byte, 999), "old.zip": archive}, {"a.txt": []byte("PK")}}
	for i, all := range append(claimed, others...) {
		got, err := Format.Detect(t.Context(), formattest.NewMemory(all).Listing())
		require.NoError(t, err)
		require.Equal(t, i < len(claimed), got, "case %d", i)
	}
}

func TestTheShelfIsBounded(t *testing.T) {
	s, loads := newShelf(), 0
	large := &archive{entries: make([]entry, maxHeldEntries/2)}
	objects := formattest.NewMemory(files{"a": nil, "b": nil, "c": nil}).Listing().Objects
	for _, i := range []int{0, 1, 0, 2, 0, 1} {
		_, err := s.Get(t.Context(), objects[i], func() (*archive, int64, error) { loads++; return large, large.footprint(), nil })
		require.NoError(t, err)
	}
	require.Equal(t, 4, loads)
	_, held := s.Find(objects[2])
	require.False(t, held)
}

func FuzzArchive(f *testing.F) {
	fixtures := formattest.Files(f, "testdata")
	formattest.Fuzz(f, Format, "a.zip", format.Options{}, fixtures["zip64.zip"], fixtures["bzip2.zip"], pack(deflated, "a/1", "x", "b/2", "y"))
}
