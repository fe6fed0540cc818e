package image

import (
	"errors"
	"fmt"
	"image"
	"math"
)

// mixedTogether is how many bytes of each image are blended in one go. Two such parts stay in the first cache.
const mixedTogether = 8 << 10

// Mixup has the parameters of the Beta distributions of torchvision's MixUp and CutMix. Zero turns one off.
type Mixup struct {
	Alpha    float64 `json:"alpha"`
	CutAlpha float64 `json:"cutmix_alpha"`
}

func (o *Options) checkMixup() error {
	switch m := o.Mixup; {
	case m == nil:
	case min(m.Alpha, m.CutAlpha) < 0 || m.Alpha+m.CutAlpha == 0:
		return fmt.Errorf("of mixup's alpha and cutmix_alpha, one must be positive and neither negative, not %v and %v", m.Alpha, m.CutAlpha)
	case o.Views != 0 || len(o.Sizes) != 0:
		return errors.New("mixup goes with one crop of one size, not with views or a list of sizes")
	}
	return nil
}

// Mixture is how each image of a batch takes in another.
type Mixture struct {
	// Own is the share that it keeps.
	Own float32
	// Parts are ranges of its bytes. Each is blended by that share or, with Cut, replaced.
	Parts [][2]int
	Cut   bool
}

// Mixture draws that of one batch.
func (o *Options) Mixture(seed uint64) (m Mixture) {
	random := seeded(seed, mixupStream)
	if m.Cut = o.Mixup.Alpha == 0 || o.Mixup.CutAlpha > 0 && random.upTo(1) == 0; !m.Cut {
		m.Own = float32(random.beta(o.Mixup.Alpha))
		for from := 0; from < o.Bytes(); from += mixedTogether {
			m.Parts = append(m.Parts, [2]int{from, min(from+mixedTogether, o.Bytes())})
		}
		return m
	}
	reach := math.Sqrt(1-random.beta(o.Mixup.CutAlpha)) / 2
	middle, half := image.Pt(random.upTo(o.Width-1), random.upTo(o.Height-1)), image.Pt(int(reach*float64(o.Width)), int(reach*float64(o.Height)))
	patch := image.Rectangle{middle.Sub(half), middle.Add(half)}.Intersect(image.Rect(0, 0, o.Width, o.Height))
	m.Own = float32(1 - float64(patch.Dx()*patch.Dy())/float64(o.Width*o.Height))
	for from, to := range o.lines(patch) {
		m.Parts = append(m.Parts, [2]int{from, to})
	}
	return m
}

// beta draws from Beta(alpha, alpha), by way of Student's t with 2 alpha degrees of freedom, which has a closed form.
func (u *uniform) beta(alpha float64) float64 {
	t := math.Sqrt(math.Expm1(-math.Log(u.between(0, 1))/alpha)) * math.Cos(u.between(0, 2*math.Pi))
	return (1 + math.Sin(math.Atan(t))) / 2
}

// Blend keeps a share of each value, and takes the rest from the other's.
func Blend(dtype string, own, other []byte, share float32) {
	switch rest := 1 - share; dtype {
	case "float32":
		values := valuesOf[float32](own)
		for i, value := range valuesOf[float32](other)[:len(values)] {
			values[i] = float32(values[i]*share) + float32(value*rest)
		}
	case "float16":
		values := valuesOf[uint16](own)
		for i, value := range valuesOf[uint16](other)[:len(values)] {
			values[i] = halfBits(float32(halfValue(values[i])*share) + float32(halfValue(value)*rest))
		}
	default:
		kept := fixed(float64(share))
		for i, value := range other[:len(own)] {
			own[i] = value + byte((kept*(int(own[i])-int(value))+unit/2)>>unitBits)
		}
	}
}
