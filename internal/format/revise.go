package format

// Reviser is a Reader whose Scan finds more than it did when some stored indexes were made.
type Reviser interface {
	// Revise makes a stored layout safe to read with. It keeps the samples, and replaces Schema rather than change it.
	// It reports whether a new Scan would do better: a cached record is then made again, and a published one still serves.
	Revise(layout *Layout) (outdated bool)
}

// Revise applies the reader's Reviser, if it has one.
func Revise(reader Reader, layout *Layout) (outdated bool) {
	reviser, ok := As[Reviser](reader)
	return ok && reviser.Revise(layout)
}
