package order

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// classPlan draws from classes whose ids are their members' numbers.
func classPlan(sizes, weights []int64, samples, group, step int64) *Plan {
	d := &Draw{Samples: samples, Group: group, Starts: []int64{0}, Weights: []int64{0}, Member: func(m int64) int64 { return m }}
	for i := range sizes {
		d.Starts, d.Weights = append(d.Starts, d.Starts[i]+sizes[i]), append(d.Weights, d.Weights[i]+weights[i]<<40)
	}
	return &Plan{Settings: Settings{Shuffle: true, Seed: 7}, Samples: samples, Bytes: samples * 600, Draw: d, Step: step, WorldSize: 1, Adjacent: step}
}

func drawEpoch(p *Plan, epoch int64) []Pick {
	return slices.Collect(p.Picks(p.Start(epoch), p.Samples, 0))
}

func TestClassesGetTheirSharesEvenlyAndAreUsedUpInTurn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for trial := range int64(150) {
		var sizes, weights []int64
		var total int64
		for range 1 + random.IntN(12) {
			sizes, weights = append(sizes, 1+random.Int64N(1<<random.IntN(12))), append(weights, 1+random.Int64N(1+trial%3*20))
			total += weights[len(weights)-1]
		}
		group := 1 + random.Int64N(4)
		p := classPlan(sizes, weights, group*(1+random.Int64N(1<<random.IntN(12))), group, 2*group)
		p.Seed, p.Shuffle = trial, trial%5 > 0
		ever, given := map[int64]int64{}, make([]int64, len(sizes))
		for epoch := range int64(4) {
			now, counts := map[int64]int64{}, make([]int64, len(sizes))
			picks := drawEpoch(p, epoch)
			for i, pick := range picks {
				c := pick.Class
				start := i - i%int(group)
				repeated := slices.Contains(picks[start:i], pick)
				if ever[pick.ID] != given[c]/sizes[c] || now[pick.ID] != counts[c]/sizes[c] || picks[start].Class != c || repeated && sizes[c] >= group {
					t.Fatalf("trial %d, epoch %d: %v is out of turn at %d", trial, epoch, pick, i)
				}
				ever[pick.ID], now[pick.ID], given[c], counts[c] = ever[pick.ID]+1, now[pick.ID]+1, given[c]+1, counts[c]+1
				if lag := (counts[c] - int64(i)*weights[c]/total) / group; lag < -10 || lag > 10 {
					t.Fatalf("trial %d: class %d is %d groups off its share at %d", trial, c, lag, i)
				}
			}
			for c := range sizes {
				owed := float64(p.Samples*weights[c]) / float64(total)
				require.InDelta(t, owed, counts[c], float64(group)-1e-9)
				require.InDelta(t, owed*float64(epoch+1), given[c], 2*float64(group))
			}
		}
	}
}

func TestAStepHasDistinctClassesWhereThereAreEnough(t *testing.T) {
	for classes := int64(2); classes < 24; classes++ {
		for perStep := int64(2); perStep <= classes; perStep++ {
			for _, tilt := range []int64{0, 1} {
				sizes, weights, total := slices.Repeat([]int64{9}, int(classes)), []int64{}, int64(0)
				for c := range classes {
					weights, total = append(weights, 40+tilt*c), total+40+tilt*c
				}
				if tilt > 0 && total/(weights[classes-1]+2) <= perStep {
					continue
				}
				picks := drawEpoch(classPlan(sizes, weights, 2*1003, 2, 2*perStep), classes)
				for step := range slices.Chunk(picks, int(2*perStep)) {
					seen := map[int]bool{}
					for _, pick := range step {
						seen[pick.Class] = true
					}
					require.Equal(t, len(step)/2, len(seen), "%d classes, %d a step, tilt %d", classes, perStep, tilt)
				}
			}
		}
	}
}

func TestRanksShareTheSameEndlessDraw(t *testing.T) {
	p := classPlan([]int64{50, 3, 400}, []int64{1, 2, 3}, 102, 2, 24)
	want := slices.Concat(drawEpoch(p, 0), drawEpoch(p, 1), drawEpoch(p, 2))[:288]
	p.WorldSize, p.Adjacent = 3, 8
	for rank := range int64(3) {
		for i, pick := range slices.Collect(p.Picks(p.Start(0), 288, rank)) {
			require.Equal(t, want[i/8*24+int(rank)*8+i%8], pick)
		}
	}
}

func TestGoldenDraws(t *testing.T) {
	sizes, tilted := []int64{1_000_000, 31_623, 1000, 7}, []int64{9, 5, 2, 1}
	plans := map[string]*Plan{
		"equal":    classPlan(sizes, []int64{1, 1, 1, 1}, 1_032_630, 1, 256),
		"tilted":   classPlan(sizes, tilted, 500_001, 1, 256),
		"stored":   classPlan(sizes, tilted, 500_001, 1, 256),
		"coarse":   classPlan(sizes, tilted, 500_001, 1, 256),
		"groups":   classPlan(slices.Repeat([]int64{21}, 750), slices.Repeat([]int64{1}, 750), 15_752, 4, 64),
		"weighted": classPlan([]int64{1 << 18, 1 << 16, 1 << 14}, []int64{4, 2, 1}, 400_000, 1, 256),
	}
	plans["stored"].Shuffle = false
	plans["coarse"].Units = slices.Repeat([]Unit{{Count: 10_000, Bytes: 30 << 20, Hold: 1 << 20}}, 104)
	weighted := plans["weighted"].Draw
	weighted.Covering = func(weight int64) int64 {
		class := segment(weighted.Weights, weight)
		return weighted.Starts[class] + (weight-weighted.Weights[class])>>(24+class)
	}
	got := map[string][]int64{}
	for name, p := range plans {
		for _, epoch := range []int64{0, 3} {
			drawn := p.Drawn(p.Start(epoch))
			for _, position := range []int64{0, 1, 2, 3, 255, 256, p.Samples / 2, p.Samples - 1} {
				got[name] = append(got[name], drawn.At(position).ID)
			}
		}
	}
	requireGolden(t, "draw-v1", got)
}

func BenchmarkDraw(b *testing.B) {
	sizes, weights := slices.Repeat([]int64{100_000}, 100), slices.Repeat([]int64{1}, 100)
	for _, name := range []string{"equal", "tilted"} {
		p := classPlan(sizes, weights, 10_000_000, 1, 256)
		drawn := p.Drawn(p.Start(0))
		b.Run(name, func(b *testing.B) {
			for i := int64(0); b.Loop(); i++ {
				drawn.At(i % p.Samples)
			}
		})
		weights[0] = 5
	}
}
