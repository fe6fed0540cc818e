package format

import (
	"path"
	"slices"
	"strings"
)

// Detection asks these of every file once for each format, so they are cheap for an ordinary name.

var (
	clutterNames = []string{"_success", "_metadata", "_common_metadata", "thumbs.db", "desktop.ini",
		"md5sums", "sha1sums", "sha256sums", "sha512sums", "checksums", "checksums.txt", "md5sums.txt", "sha256sums.txt"}
	clutterStems      = []string{"readme", "license", "licence", "notice", "citation"}
	clutterExtensions = []string{".crc", ".md5", ".sha1", ".sha256", ".sha512", ".dvc"}
	// catalogueNames describe a dataset as a whole. The other descriptionNames may also tell of each sample.
	catalogueNames = []string{"dataset_info.json", "dataset_infos.json", "dataset-metadata.json", "datapackage.json",
		"stats.json", "config.json", "schema.json", "croissant.json"}
	descriptionNames = append([]string{"metadata.json", "meta.json", "manifest.json"}, catalogueNames...)
	scriptExtensions = []string{".md", ".py", ".ipynb", ".sh", ".yaml", ".yml", ".toml", ".log", ".names"}
	notesExtensions  = []string{"", ".md", ".txt", ".rst", ".html", ".pdf", ".cff"}
)

// IsClutter reports whether a name is something that lies beside data: hidden files, READMEs, checksums, markers.
func IsClutter(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if strings.HasPrefix(part, ".") && part != "." && part != ".." ||
			strings.HasPrefix(part, "_") && (strings.EqualFold(part, "__macosx") || strings.EqualFold(part, "_temporary")) {
			return true
		}
	}
	base, extension := path.Base(name), strings.ToLower(path.Ext(name))
	if base[0] != '_' && !suspectExtensions[extension] {
		return false
	}
	base = strings.ToLower(base)
	return slices.Contains(clutterNames, base) || slices.Contains(clutterExtensions, extension) ||
		strings.HasPrefix(base, "_committed_") || strings.HasPrefix(base, "_started_") ||
		slices.Contains(clutterStems, strings.TrimSuffix(base, extension)) && slices.Contains(notesExtensions, extension)
}

// suspectExtensions are all that clutter can have, unless it starts with an underscore.
var suspectExtensions = func() map[string]bool {
	suspect := map[string]bool{}
	for _, name := range slices.Concat(clutterNames, clutterExtensions, notesExtensions) {
		suspect[path.Ext(name)] = true
	}
	return suspect
}()

// HasExtension reports whether name ends in one of the extensions, in any case and before any suffix of compression.
func HasExtension(name string, extensions ...string) bool {
	if endsInAny(name, extensions) {
		return true
	}
	return endsInAny(name, compressedExtensions) && endsInAny(strings.TrimSuffix(name, path.Ext(name)), extensions)
}

func endsInAny(name string, endings []string) bool {
	for _, ending := range endings {
		if at := len(name) - len(ending); at >= 0 && strings.EqualFold(name[at:], ending) {
			return true
		}
	}
	return false
}
