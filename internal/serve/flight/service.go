package flight

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"headrace/internal/pipeline"
	"headrace/internal/pipeline/description"
	"headrace/internal/read/fetch"
	"headrace/internal/table"
)

type service struct {
	flight.BaseFlightServer
	datasets map[string]*description.Opened
	memory   int64
	streams  chan struct{}
	// sampleBytes holds what was measured, by dataset.
	sampleBytes sync.Map
}

func (s *service) ListFlights(_ *flight.Criteria, stream flight.FlightService_ListFlightsServer) error {
	for _, name := range slices.Sorted(maps.Keys(s.datasets)) {
		info, err := s.GetFlightInfo(stream.Context(), &flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: []string{name}})
		if err == nil {
			err = stream.Send(info)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// GetFlightInfo takes a ticket as its command, or a dataset's name as its path. One endpoint keeps the order.
func (s *service) GetFlightInfo(ctx context.Context, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	text := descriptor.Cmd
	if len(descriptor.Path) > 0 {
		text, _ = json.Marshal(map[string]string{"dataset": descriptor.Path[0]}) // text cannot fail
	}
	r, err := s.parse(ctx, text)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	d, records := r.dataset, int64(-1)
	_, isMix := d.Single() // whose last step is filled
	if o := r.options; isMix == nil && o.WorldSize == 1 && o.Steps == 0 && !o.Pad && !o.DropLast && r.from.State == nil {
		records = d.Samples
	}
	schema := d.Output(r.options.Options)
	return &flight.FlightInfo{
		Schema: flight.SerializeSchema(schema, table.Allocator), FlightDescriptor: descriptor, TotalRecords: records, TotalBytes: -1,
		Endpoint: []*flight.FlightEndpoint{{Ticket: &flight.Ticket{Ticket: text}}}, Ordered: true,
	}, nil
}

func (s *service) GetSchema(ctx context.Context, descriptor *flight.FlightDescriptor) (*flight.SchemaResult, error) {
	info, err := s.GetFlightInfo(ctx, descriptor)
	return &flight.SchemaResult{Schema: info.GetSchema()}, err
}

// DoGet sends one pass. Each batch's metadata is the state after it. Sending waits for the client, and so does reading.
func (s *service) DoGet(ticket *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	r, err := s.parse(stream.Context(), ticket.Ticket)
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	select {
	case s.streams <- struct{}{}:
		defer func() { <-s.streams }()
	default:
		return status.Errorf(codes.ResourceExhausted, "the server has its %d streams open: close one, or start it with a higher --max-streams", cap(s.streams))
	}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	var sending handover
	var unindexed int64
	for _, part := range r.dataset.Parts {
		unindexed = max(unindexed, s.unindexedBatch(ctx, part, r.options))
	}
	run, err := pipeline.Start(ctx, r.dataset, r.options, r.from, func(budget *fetch.Budget, batchBytes int64) error {
		sending.budget = budget
		return sending.fit(max(batchBytes, unindexed))
	})
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	defer run.Close()
	writer := flight.NewRecordWriter(stream, ipc.WithSchema(run.Schema))
	for {
		batch, err := run.Next(sending.room)
		if err != nil {
			return status.Error(codes.Internal, err.Error())
		} else if batch.Chunk == nil {
			return writer.Close()
		}
		state, err := json.Marshal(batch.State)
		if err == nil {
			err = writer.WriteWithAppMetadata(batch.Chunk.Record(run.Schema), state)
		}
		if err != nil {
			return err
		}
	}
}
