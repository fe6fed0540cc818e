//go:build !amd64

package parquet

func decodeUsualTags(_, _ []byte, made, at int) (int, int) { return made, at }
