package table

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow/float16"
)

// widenHalf stands in for Num.Float32, which gets subnormal numbers wrong.
func widenHalf(half float16.Num) float32 {
	const sign, exponent = 0x8000, 0x7c00
	bits := half.Uint16()
	if bits&exponent != 0 {
		return half.Float32()
	}
	size := float32(bits&^sign) * 0x1p-24
	if bits&sign != 0 {
		return -size
	}
	return size
}

// NarrowHalf narrows a float32 that was a float16. Arrow's own conversion turns subnormal numbers into zero.
func NarrowHalf(value float32) uint16 {
	sign, size := uint16(math.Float32bits(value)>>16)&0x8000, math.Abs(float64(value))
	switch {
	case math.IsNaN(size):
		return sign | 0x7e00
	case size >= 1<<16:
		return sign | 0x7c00
	case size < 0x1p-14:
		return sign | uint16(size*0x1p24)
	}
	return sign | uint16((math.Float32bits(float32(size))-(127-15)<<23)>>13)
}
