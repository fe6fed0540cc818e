package image

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

const (
	// defaultMaxPixels is where Pillow starts to warn of a decompression bomb.
	defaultMaxPixels = 89_478_485
	mostMaxPixels    = 1 << 31
	maxOutputSide    = 16384
	mostViews        = 1024
)

// Options says what an image becomes. Call Check once before any other use.
type Options struct {
	Height int `json:"height"`
	Width  int `json:"width"`
	// Sizes, if set, are heights and widths, of which each image gets one: see Bucket.
	Sizes [][2]int `json:"sizes,omitempty"`
	// Views, unless 0, is how many crops are made, each by its own draw. Stream, unless 0, numbers a draw apart from the sample's.
	Views  int `json:"views,omitempty"`
	Stream int `json:"stream,omitempty"`
	// Crop is "random_resized", "center" (the default) or "none", which stretches the whole image.
	Crop string `json:"crop"`
	// Resize is the shorter side before the centre crop. With 0, the image just covers the output.
	Resize int `json:"resize"`
	// Scale and Ratio bound a random crop's share of the area, and its width over its height.
	Scale [2]float64 `json:"scale"`
	Ratio [2]float64 `json:"ratio"`
	// Flip mirrors half of the draws.
	Flip  bool   `json:"flip"`
	Mode  string `json:"mode"`  // "rgb" (the default) or "gray"
	Dtype string `json:"dtype"` // "uint8" (the default), "float32" or "float16"
	// Mean and Std normalise floats on the scale 0 to 1: one value, or one for each channel.
	Mean   []float64 `json:"mean"`
	Std    []float64 `json:"std"`
	Layout string    `json:"layout"` // "chw" (the default) or "hwc"
	// Exif applies the stored orientation before the crop.
	Exif bool `json:"exif"`
	// Exact resizes RGB pixels at full scale, as Pillow does: no reduced decoding, no resizing in YCbCr.
	Exact     bool  `json:"exact"`
	MaxPixels int64 `json:"max_pixels"`
	Augmentation

	// levels holds, for floats, the bits that each channel's 256 values become.
	levels      *[3][256]uint32
	means, stds [3]float32
	sized       []*Options
	checked     bool
}

// Check fills in the defaults and refuses options that make no sense.
func (o *Options) Check() error {
	o.checked = false
	if min(o.Height, o.Width) < 1 || max(o.Height, o.Width) > maxOutputSide {
		return fmt.Errorf("the image size must be from 1 to %d pixels a side, not %d by %d", maxOutputSide, o.Height, o.Width)
	}
	err := cmp.Or(
		choose("crop", &o.Crop, "center", "random_resized", "none"),
		choose("mode", &o.Mode, "rgb", "gray"),
		choose("dtype", &o.Dtype, "uint8", "float32", "float16"),
		choose("layout", &o.Layout, "chw", "hwc"),
		interval("scale", &o.Scale, [2]float64{0.08, 1}),
		interval("ratio", &o.Ratio, [2]float64{3.0 / 4, 4.0 / 3}),
	)
	if err != nil {
		return err
	}
	o.MaxPixels = cmp.Or(o.MaxPixels, defaultMaxPixels)
	switch side := max(o.Height, o.Width); {
	case o.Views < 0 || o.Views > mostViews || int64(max(1, o.Views))*int64(o.Height*o.Width*o.channels()) >= math.MaxInt32:
		return fmt.Errorf("views must be from 1 to %d, with under 2 billion values in all, not %d", mostViews, o.Views)
	case o.Scale[0] > 1:
		return fmt.Errorf("scale is a share of the image's area, so it cannot start at %v", o.Scale[0])
	case o.Resize != 0 && o.Crop != "center":
		return fmt.Errorf(`resize goes with crop="center", not with crop=%q`, o.Crop)
	case o.Resize != 0 && (o.Resize < side || o.Resize > 4*maxOutputSide):
		return fmt.Errorf("resize must be from the crop's size, %d, to %d, not %d", side, 4*maxOutputSide, o.Resize)
	case o.MaxPixels < 0 || o.MaxPixels > mostMaxPixels:
		return fmt.Errorf("max_pixels must be from 1 to %d, not %d", int64(mostMaxPixels), o.MaxPixels)
	}
	if err := cmp.Or(o.checkAugmentation(), o.checkMixup(), o.checkNormalisation(), o.checkSizes()); err != nil {
		return err
	}
	o.checked = true
	return nil
}

func choose(name string, value *string, allowed ...string) error {
	*value = cmp.Or(*value, allowed[0])
	if !slices.Contains(allowed, *value) {
		return fmt.Errorf("%s must be one of %q, not %q", name, allowed, *value)
	}
	return nil
}

func interval(name string, value *[2]float64, usual [2]float64) error {
	*value = cmp.Or(*value, usual)
	if low, high := value[0], value[1]; low > 0 && low <= high && !math.IsInf(high, 0) {
		return nil
	}
	return fmt.Errorf("%s must be two positive numbers, the smaller first, not %v", name, *value)
}

func (o *Options) checkNormalisation() error {
	if o.Dtype == "uint8" {
		if len(o.Mean)+len(o.Std) > 0 {
			return errors.New(`mean and std need dtype="float32" or "float16"`)
		}
		return nil
	}
	o.levels = new([3][256]uint32)
	for channel := range o.channels() {
		mean, meanErr := o.ofChannel("mean", o.Mean, channel, 0)
		std, stdErr := o.ofChannel("std", o.Std, channel, 1)
		if err := cmp.Or(meanErr, stdErr); err != nil {
			return err
		}
		if mean > 1 {
			return fmt.Errorf("mean %v is not on the scale from 0 to 1: divide it and std by 255", o.Mean)
		}
		if std <= 0 {
			return fmt.Errorf("std must be positive, not %v", o.Std)
		}
		o.means[channel], o.stds[channel] = mean, std
		for level := range 256 {
			value := (float32(level)/255 - mean) / std
			o.levels[channel][level] = math.Float32bits(value)
			if o.Dtype == "float16" {
				o.levels[channel][level] = uint32(halfBits(value))
			}
		}
	}
	return nil
}

func (o *Options) ofChannel(name string, values []float64, channel int, usual float32) (float32, error) {
	if len(values) == 0 {
		return usual, nil
	}
	if len(values) != 1 && len(values) != o.channels() {
		return 0, fmt.Errorf("%s has %d values, but mode=%q takes one, or one for each of its %d channels", name, len(values), o.Mode, o.channels())
	}
	if value := values[channel%len(values)]; math.Abs(value) <= math.MaxFloat32 {
		return float32(value), nil
	}
	return 0, fmt.Errorf("%s must be finite, not %v", name, values)
}

// halfBits rounds to the nearest float16, as PyTorch does. Arrow's conversion truncates.
func halfBits(value float32) uint16 {
	sign, size := uint16(math.Float32bits(value)>>16)&0x8000, math.Float32bits(value)&^(1<<31)
	switch {
	case size >= math.Float32bits(65520):
		return sign | 0x7c00
	case size < math.Float32bits(0x1p-14): // the sum's last place is that of a subnormal float16
		return sign | uint16(math.Float32bits(math.Float32frombits(size)+0.5))
	}
	return sign | uint16((size-112<<23+0xfff+size>>13&1)>>13)
}

// halfValue undoes halfBits, for finite values.
func halfValue(bits uint16) float32 {
	return math.Float32frombits(uint32(bits&0x8000)<<16|uint32(bits&0x7fff)<<13) * 0x1p112
}

func (o *Options) channels() int {
	if o.Mode == "gray" {
		return 1
	}
	return 3
}

func (o *Options) valueBytes() int {
	switch o.Dtype {
	case "float32":
		return 4
	case "float16":
		return 2
	}
	return 1
}

// Shape is that of one decoded image.
func (o *Options) Shape() []int64 {
	if o.Layout == "hwc" {
		return []int64{int64(o.Height), int64(o.Width), int64(o.channels())}
	}
	return []int64{int64(o.channels()), int64(o.Height), int64(o.Width)}
}

// Bytes is the size of one decoded image.
func (o *Options) Bytes() int { return o.Height * o.Width * o.channels() * o.valueBytes() }
