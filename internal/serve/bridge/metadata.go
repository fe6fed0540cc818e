package bridge

import (
	"context"

	"headrace/internal/base/progress"
	"headrace/internal/transform/metadata"
)

func init() {
	register("metadata", func(ctx context.Context, x *exchange, _ struct{}) (any, error) {
		meter := progress.New("building the metadata table", false, x.notifyNow)
		defer meter.Close()
		path, err := metadata.Path(ctx, x.dataset, meter.Set)
		return map[string]string{"path": path}, err
	})
}
