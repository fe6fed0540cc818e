package dataset

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSignaturesDoNotSelectContent(t *testing.T) {
	of := func(address string) string { return selectingQueries([]string{address}) }
	require.Empty(t, of("https://host/a.tar?X-Amz-Signature=1&X-Amz-Date=2"))
	require.Empty(t, of("https://host/a.tar?sv=1&sig=2&se=3&sp=r"))
	require.Empty(t, of("s3://bucket/a?.tar"))
	require.Equal(t, of("https://host/get?id=1&Signature=a"), of("https://host/get?id=1&Signature=b"))
	require.NotEqual(t, of("https://host/get?id=1"), of("https://host/get?id=2"))
}
