package source_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/source"
	"headrace/internal/store/storetest"
)

// No request is made here.
func TestEachStoreGetsItsOwnOptions(t *testing.T) {
	storetest.IsolateAll(t)
	prefixed := map[string]string{"aws_endpoint": "s3.test", "hf_endpoint": "hub.test", "gs_endpoint": "gs.test", "account_name": "me", "anon": "true"}
	for spec, endpoint := range map[string]string{
		"s3://b/a": "s3.test", "hf://datasets/o/n": "https://hub.test", "gs://b/a": "https://gs.test", "az://box/a": "https://me.blob.core.windows.net",
	} {
		from, err := source.Access{Options: prefixed, Others: []string{"s3://b", "hf://datasets/o/n"}}.Parse(t.Context(), []string{spec})
		require.NoError(t, err)
		require.Equal(t, endpoint, from.Endpoint)
	}

	bare := map[string]string{"endpoint": "a.test"}
	_, err := source.Parse(t.Context(), []string{"s3://b/a", "hf://datasets/o/n"}, bare)
	require.ErrorContains(t, err, "call it aws_endpoint or hf_endpoint")
	_, err = source.Access{Options: bare, Others: []string{"gs://b/a"}}.OpenFolder(t.Context(), "s3://b/index")
	require.ErrorContains(t, err, "call it aws_endpoint or gs_endpoint")
	_, err = source.Access{Options: map[string]string{"token": "a"}, Others: []string{"data.dvc"}}.OpenFolder(t.Context(), "hf://datasets/o/n")
	require.ErrorContains(t, err, "call it aws_token or gs_token or hf_token")
	_, err = source.Parse(t.Context(), []string{"s3://b/a", "https://a.test/a", "a"}, bare)
	require.NoError(t, err)

	_, err = source.Parse(t.Context(), []string{"hf://datasets/o/n"}, map[string]string{"tokn": "SECRET"})
	require.EqualError(t, err, `unknown storage option "tokn": the options are anonymous, ca_bundle, endpoint, private, token`)
}

func TestLabelsHoldNoSecret(t *testing.T) {
	storetest.IsolateAll(t)
	for spec, label := range map[string]string{
		"abfss://box@me.dfs.core.windows.net/a?.tar?sv=1&sig=SECRET": "abfss://box@me.dfs.core.windows.net/a?.tar",
		"az://box@me?sig=SECRET&sv=1":                                "az://box@me",
		"hf://datasets/o/n@v1/a?.tar":                                "hf://datasets/o/n@v1/a?.tar",
		"kaggle://datasets/o/n@2/train/":                             "kaggle://datasets/o/n@2/train/",
	} {
		from, err := source.Parse(t.Context(), []string{spec}, nil)
		require.NoError(t, err)
		require.Equal(t, label, from.Label)
	}
	for _, spec := range []string{
		"gs://me:SECRET@b/a", "gs://b/a?X-Goog-Signature=SECRET", "az://me:SECRET@box/a", "az://box/a?sig=SECRET", "hf://me:SECRET@datasets/o/n",
		"hf://datasets/o/n/a?token=SECRET", "kaggle://me:SECRET@o/n", "kaggle://o/n/a?token=SECRET", "https://me:SECRET@a.test/a.dvc",
	} {
		_, err := source.Parse(t.Context(), []string{spec}, nil)
		require.Error(t, err, spec)
		require.NotContains(t, err.Error(), "SECRET")
	}
}

// Parse makes no request.
func TestMistypedURLsAreNotRepeated(t *testing.T) {
	storetest.IsolateAll(t)
	specs := []string{
		"https:/SECRET@a.test/a", "https//SECRET@a.test/a", "https://me:x/SECRET@a.test/a", "https:/me:SECRET@a.test/a.dvc", "https:/me:SECRET@a.test/{0..1",
		"a.test/a?X-Amz-Signature=SECRET", "https:/a.test/a?sv=1&sig=SECRET", "http://a.test/a&X-Amz-Signature=SECRET", "http://a.test/a%3Fsig%3DSECRET",
		"http://a.test/a.zip::a.csv?sig=SECRET", "s3:/KEY:x/SECRET@b/a", "s3://KEY:x/SECRET@b/a",
	}
	for _, start := range []string{"https:/", "https//", "https:", "https;//", "htps://", "://", "", " https://", `"https://`, "https://https://", "file://", `https:\\`} {
		specs = append(specs, start+"me:SECRET@a.test/a")
	}
	for _, spec := range specs {
		_, err := source.Parse(t.Context(), []string{spec}, nil)
		require.Error(t, err, spec)
		require.NotContains(t, err.Error(), "SECRET")
	}
	for _, spec := range []string{"/runs/12:30@lab/*.tar", "a.zip::icon@2x.png", "https://a.test:8/icon@2x.png", "https://a.test/a?x=1&sig=2", "s3://b/12:30@lab/a"} {
		_, err := source.Parse(t.Context(), []string{spec}, nil)
		require.NoError(t, err, spec)
	}
}

func TestAFileOnTheHubTakesOnlyItsOwnToken(t *testing.T) {
	storetest.IsolateAll(t)
	const file = "https://huggingface.co/datasets/o/n/resolve/main/a.tar"
	from, err := source.Parse(t.Context(), []string{file}, nil)
	require.NoError(t, err)
	require.Equal(t, "hf://datasets/o/n@main/a.tar", from.Label)
	_, err = source.Parse(t.Context(), []string{file, "s3://b/a"}, map[string]string{"token": "SECRET"})
	require.ErrorContains(t, err, "call it aws_token or hf_token")
}
