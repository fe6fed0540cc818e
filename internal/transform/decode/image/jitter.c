//go:build turbo && cgo

// The colour jitter's loops of kernels.go, with the same results, in plain C that compilers vectorise.
#include "turbo.h"

enum { UNIT_BITS = 16, UNIT = 1 << UNIT_BITS };

#define PLANES(type) type *restrict reds, type *restrict greens, type *restrict blues, size_t count

HR_INLINE int smaller(int a, int b) { return a < b ? a : b; }
HR_INLINE int larger(int a, int b) { return a > b ? a : b; }
HR_INLINE int luma(int red, int green, int blue) { return (1253677 * red + 2462056 * green + 478151 * blue) >> 22; }

HR_INLINE uint64_t sum_luma(PLANES(const uint8_t)) {
  uint64_t sum = 0;
  for (size_t i = 0; i < count; i++) sum += (unsigned)luma(reds[i], greens[i], blues[i]);
  return sum;
}

HR_INLINE uint8_t moved(int level, int gray, int factor) { return smaller(larger(gray + ((level - gray) * factor >> UNIT_BITS), 0), 255); }

HR_INLINE void saturate(PLANES(uint8_t), int factor) {
  for (size_t i = 0; i < count; i++) {
    int gray = luma(reds[i], greens[i], blues[i]);
    reds[i] = moved(reds[i], gray, factor), greens[i] = moved(greens[i], gray, factor), blues[i] = moved(blues[i], gray, factor);
  }
}

HR_INLINE uint8_t shade(int offset, int least, int span) {
  int distance = larger(offset, -offset);
  int level = least + smaller(larger(2 * span - smaller(distance, 6 * span - distance), 0), span);
  return (level + (level >> 8)) >> UNIT_BITS;
}

HR_INLINE void turn_hue(PLANES(uint8_t), int sixths) {
  for (size_t i = 0; i < count; i++) {
    int red = reds[i], green = greens[i], blue = blues[i];
    int least = smaller(red, smaller(green, blue)), span = larger(red, larger(green, blue)) - least;
    int at = span - red + green + blue - least, side = (green - blue) >> 31;
    at = ((at ^ side) - side) * UNIT + sixths * span;
    span *= UNIT, least *= UNIT;
    at -= 6 * span & ((3 * span - at) >> 31);
    reds[i] = shade(at, least, span), greens[i] = shade(at - 2 * span, least, span), blues[i] = shade(at + 2 * span, least, span);
  }
}

HR_AVX2 static uint64_t sum_luma_avx2(PLANES(const uint8_t)) { return sum_luma(reds, greens, blues, count); }
HR_AVX2 static void saturate_avx2(PLANES(uint8_t), int factor) { saturate(reds, greens, blues, count, factor); }
HR_AVX2 static void turn_hue_avx2(PLANES(uint8_t), int sixths) { turn_hue(reds, greens, blues, count, sixths); }

uint64_t hr_sum_luma(int simd, PLANES(const uint8_t)) {
  return simd ? sum_luma_avx2(reds, greens, blues, count) : sum_luma(reds, greens, blues, count);
}

void hr_saturate(int simd, PLANES(uint8_t), int factor) {
  simd ? saturate_avx2(reds, greens, blues, count, factor) : saturate(reds, greens, blues, count, factor);
}

void hr_turn_hue(int simd, PLANES(uint8_t), int sixths) {
  simd ? turn_hue_avx2(reds, greens, blues, count, sixths) : turn_hue(reds, greens, blues, count, sixths);
}
