package metadata

import (
	"context"

	"golang.org/x/sync/errgroup"
)

type task[T any] func(context.Context) (T, error)

// inOrder runs about ahead of the tasks that produce starts at once, and gives their results to consume in order.
// Start reports false once there is no use in going on.
func inOrder[T any](ctx context.Context, ahead int, produce func(start func(task[T]) bool) error, consume func(T) error) error {
	group, running := errgroup.WithContext(ctx)
	queue := make(chan chan T, max(0, ahead-1))
	group.Go(func() error {
		defer close(queue)
		return produce(func(run task[T]) bool {
			result := make(chan T, 1)
			select {
			case queue <- result:
			case <-running.Done():
				return false
			}
			group.Go(func() error {
				value, err := run(running)
				if err == nil {
					result <- value
				}
				return err
			})
			return true
		})
	})
	group.Go(func() (err error) {
		defer guard("the dataset", &err)
		for result := range queue {
			select {
			case value := <-result:
				if err := consume(value); err != nil {
					return err
				}
			case <-running.Done():
				return nil // the cause is another's to report
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
