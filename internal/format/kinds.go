package format

import (
	"path"
	"slices"
	"strings"
	"unicode"
)

var mediaKinds = func() map[string]string {
	kinds := map[string]string{}
	for kind, extensions := range map[string]string{
		"image":  "apng avif bmp gif heic ico j2k jfif jp2 jpe jpeg jpg pbm pgm png pnm ppm tga tif tiff webp",
		"audio":  "aif aiff au caf flac m4a mp3 ogg opus wav",
		"video":  "avi mkv mov mp4 mpeg webm",
		"pdf":    "pdf",
		"volume": "dcm dicom mha nii nrrd",
	} {
		for extension := range strings.FieldsSeq(extensions) {
			kinds[extension] = kind
		}
	}
	return kinds
}()

var (
	shardExtensions      = strings.Fields("parquet parq pq arrow arrows feather csv tsv jsonl ndjson tar tgz zip rec tfrecord tfrecords")
	annotationExtensions = strings.Fields("json xml txt xlsx xls mat")
	listNames            = strings.Fields("classes.txt class_names.txt classnames.txt categories.txt wnids.txt words.txt notes.txt info.txt requirements.txt")
	inputWords           = strings.Fields("images image imgs img jpegimages photos pictures frames rgb inputs input scans volumes audio wavs imagestr leftimg8bit")
	annotationWords      = strings.Fields("masks mask labels label annotations annotation annots anns ann gt groundtruth gtfine targets target seg segs " +
		"segmentation segmentations segmentationclass segmentationobject trimaps depth depths captions transcripts boxes bboxes labelstr")
)

// CutExtension splits a file's name into its stem and its extension, in lower case: "jpg", "nii.gz" or nothing.
func CutExtension(name string) (stem, extension string) {
	stem, extension = cutLastExtension(name)
	if slices.Contains(compressedExtensions, path.Ext(name)) {
		if inner, first := cutLastExtension(stem); first != "" {
			return inner, first + "." + extension
		}
	}
	return stem, extension
}

// cutLastExtension takes the last number of a DICOM UID, or of a version, for no extension.
func cutLastExtension(name string) (stem, extension string) {
	const longest = 12
	extension = strings.TrimPrefix(path.Ext(name), ".")
	stem = name[:max(0, len(name)-len(extension)-1)]
	if stem == "" || strings.HasSuffix(stem, "/") || len(extension) > longest || !strings.ContainsFunc(extension, unicode.IsLetter) ||
		strings.ContainsFunc(extension, func(c rune) bool { return c > unicode.MaxASCII || isSeparator(c) }) {
		return name, ""
	}
	return stem, strings.ToLower(extension)
}

// PlainExtension is a file's extension without that of its compression.
func PlainExtension(name string) string {
	_, extension := CutExtension(name)
	extension, _, _ = strings.Cut(extension, ".")
	return extension
}

// MediaKind returns "image", "audio", "video", "pdf" or "volume" for a file that is one, and else nothing.
func MediaKind(name string) string { return mediaKinds[PlainExtension(name)] }

// HoldsRows reports whether a file is named as a table, a shard or an archive.
func HoldsRows(name string) bool { return slices.Contains(shardExtensions, PlainExtension(name)) }

// IsNote reports whether a file among media tells of them as a whole: a script, a list of classes, a template for answers.
func IsNote(name string) bool {
	base := strings.ToLower(path.Base(name))
	return IsScript(name) || isAnswerTemplate(name) || slices.Contains(catalogueNames, base) || slices.Contains(listNames, base) ||
		strings.HasPrefix(base, "readme.") || strings.HasSuffix(base, ".txt") && strings.Contains(base, "synset")
}

// MayAnnotate reports whether a file that lies among media may hold their labels, boxes or captions.
func MayAnnotate(name string) bool {
	return (HoldsRows(name) || slices.Contains(annotationExtensions, PlainExtension(name))) && !IsNote(name)
}

// MayDescribe reports whether a file outside a split is not named after another one.
func MayDescribe(name, split string) bool {
	word, own := UsualSplit(SplitWord(name)), UsualSplit(SplitWord(split))
	return word == "" || word == own
}

func isAnswerTemplate(name string) bool {
	base := strings.ToLower(path.Base(name))
	return strings.Contains(base, "submission.csv") && (strings.HasPrefix(base, "sample") || strings.HasPrefix(base, "gender_"))
}

// NamesInputs reports whether a folder's name says that it holds what a model reads, as images does.
func NamesInputs(part string) bool { return hasWord(part, inputWords) && !NamesAnnotations(part) }

// NamesAnnotations reports whether a name says that it holds what belongs to other files, as masks does.
func NamesAnnotations(part string) bool { return hasWord(part, annotationWords) }

// HasRoles recognises images beside masks, and train beside train_masks.
func HasRoles(folders []string) bool {
	return slices.ContainsFunc(folders, NamesAnnotations) && slices.ContainsFunc(folders, func(name string) bool {
		return NamesInputs(name) || UsualSplit(name) != ""
	})
}

func hasWord(part string, words []string) bool {
	for word := range strings.FieldsFuncSeq(strings.ToLower(part), isSeparator) {
		if slices.Contains(words, word) {
			return true
		}
	}
	return false
}

func isSeparator(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) }
