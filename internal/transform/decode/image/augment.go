package image

import (
	"errors"
	"fmt"
	"image"
	"iter"
	"math"
	"math/rand/v2"
)

const (
	// topBin is the strongest of torchvision's 31 magnitudes.
	topBin  = 30
	mostOps = 100
	// mostFactor keeps the loops over pixels within 32 bits.
	mostFactor = 100
)

// Augmentation is what follows the crop and the flip. Each part is the transform of that name in torchvision's v2.
type Augmentation struct {
	// RandAugment is the number of operations, and their magnitude.
	RandAugment    [2]int `json:"rand_augment,omitzero"`
	TrivialAugment bool   `json:"trivial_augment,omitempty"`
	// ColorJitter bounds the factors of brightness, contrast and saturation, and the turn of the hue.
	ColorJitter *[4][2]float64 `json:"color_jitter,omitempty"`
	// RandomErasing is the share of the images that get a patch of zeros.
	RandomErasing float64 `json:"random_erasing,omitempty"`
	// Mixup is left to the caller, who has the batch.
	Mixup *Mixup `json:"mixup,omitempty"`
}

// jitters are in the order of ColorJitter.
var jitters = [4]struct {
	name                 string
	least, neutral, most float64
	apply                func(canvas, float64)
}{
	{"brightness", 0, 1, mostFactor, canvas.brightness},
	{"contrast", 0, 1, mostFactor, canvas.contrast},
	{"saturation", 0, 1, mostFactor, canvas.saturation},
	{"hue", -0.5, 0, 0.5, canvas.hue},
}

func (a *Augmentation) checkAugmentation() error {
	switch ops, magnitude := a.RandAugment[0], a.RandAugment[1]; {
	case ops < 0 || ops > mostOps || magnitude < 0 || magnitude > topBin:
		return fmt.Errorf("rand_augment is a number of operations from 0 to %d and a magnitude from 0 to %d, not %v", mostOps, topBin, a.RandAugment)
	case ops > 0 && a.TrivialAugment:
		return errors.New("rand_augment and trivial_augment draw from the same operations: choose one")
	case a.RandomErasing < 0 || a.RandomErasing > 1:
		return fmt.Errorf("random_erasing is a probability, from 0 to 1, not %v", a.RandomErasing)
	case a.ColorJitter == nil:
		return nil
	}
	for i, bounds := range a.ColorJitter {
		if j := jitters[i]; bounds[0] < j.least || bounds[0] > bounds[1] || bounds[1] > j.most {
			return fmt.Errorf("the %s of color_jitter must lie from %v to %v, the smaller bound first, not %v", j.name, j.least, j.most, bounds)
		}
	}
	return nil
}

// Warp names the option that moves pixels in ways that no Placement describes, if one is set.
func (a *Augmentation) Warp() string {
	switch {
	case a.Mixup != nil:
		return "mixup"
	case a.RandAugment[0] > 0:
		return "rand_augment"
	case a.TrivialAugment:
		return "trivial_augment"
	}
	return ""
}

func (a *Augmentation) needsBytes() bool {
	return a.RandAugment[0] > 0 || a.TrivialAugment || a.ColorJitter != nil
}

// Each kind of draw has a stream of its own, so that an option changes no other's. Resumed runs rely on these.
const (
	cropStream = 0x9e3779b97f4a7c15 + iota<<32
	operationStream
	jitterStream
	erasingStream
	mixupStream
)

func seeded(seed, stream uint64) uniform { return uniform{*rand.NewPCG(seed, stream)} }

func (a *Augmentation) apply(c canvas, seed uint64) {
	random := seeded(seed, operationStream)
	for range a.RandAugment[0] {
		limits{0.3, 150.0 / 331 * float64(c.width), 150.0 / 331 * float64(c.height), 30, 0.9, 4}.operate(c, a.RandAugment[1], &random)
	}
	if a.TrivialAugment {
		limits{0.99, 32, 32, 135, 0.99, 6}.operate(c, random.upTo(topBin), &random)
	}
	if a.ColorJitter == nil {
		return
	}
	random = seeded(seed, jitterStream)
	for left := []int{0, 1, 2, 3}; len(left) > 0; left = left[1:] {
		chosen := random.upTo(len(left) - 1)
		i := left[chosen]
		left[chosen] = left[0]
		if amount := random.between(a.ColorJitter[i][0], a.ColorJitter[i][1]); amount != jitters[i].neutral {
			jitters[i].apply(c, amount)
		}
	}
}

// limits are the operations' strengths in the top bin.
type limits struct{ shear, across, down, degrees, factor, bits float64 }

// operate applies one of 14 operations, of which the last does nothing.
func (l limits) operate(c canvas, bin int, random *uniform) {
	size := float64(bin) / topBin
	signed := size * float64(2*random.upTo(1)-1)
	factor := 1 + float64(l.factor*signed)
	switch random.upTo(13) {
	case 0:
		c.warp([6]float64{1, l.shear * signed, 0, 0, 1, 0})
	case 1:
		c.warp([6]float64{1, 0, 0, l.shear * signed, 1, 0})
	case 2:
		c.warp([6]float64{1, 0, math.Trunc(l.across * signed), 0, 1, 0})
	case 3:
		c.warp([6]float64{1, 0, 0, 0, 1, math.Trunc(l.down * signed)})
	case 4:
		c.rotate(l.degrees * signed)
	case 5:
		c.brightness(factor)
	case 6:
		c.saturation(factor)
	case 7:
		c.contrast(factor)
	case 8:
		c.sharpness(factor)
	case 9:
		c.posterize(int(math.Round(l.bits * size)))
	case 10:
		c.solarize(255 * float64(topBin-bin) / topBin)
	case 11:
		c.autocontrast()
	case 12:
		c.equalize()
	}
}

// erase has the distribution of RandomErasing: ten tries, then nothing.
func (o *Options) erase(out []byte, seed uint64) {
	random := seeded(seed, erasingStream)
	if random.between(0, 1) >= o.RandomErasing {
		return
	}
	for range 10 {
		area := float64(o.Width*o.Height) * random.between(0.02, 0.33)
		ratio := math.Exp(random.between(math.Log(0.3), math.Log(3.3)))
		if w, h := int(math.RoundToEven(math.Sqrt(area/ratio))), int(math.RoundToEven(math.Sqrt(area*ratio))); w < o.Width && h < o.Height {
			left, top := random.upTo(o.Width-w), random.upTo(o.Height-h)
			for from, to := range o.lines(image.Rect(left, top, left+w, top+h)) {
				clear(out[from:to])
			}
			return
		}
	}
}

// lines gives the ranges of a decoded image's bytes that lie in a patch.
func (o *Options) lines(patch image.Rectangle) iter.Seq2[int, int] {
	planes, pixel := o.channels(), o.valueBytes()
	if o.Layout == "hwc" {
		planes, pixel = 1, planes*pixel
	}
	return func(yield func(from, to int) bool) {
		for plane := range planes {
			for y := patch.Min.Y; y < patch.Max.Y; y++ {
				if start := (plane*o.Height + y) * o.Width; !yield((start+patch.Min.X)*pixel, (start+patch.Max.X)*pixel) {
					return
				}
			}
		}
	}
}
