//go:build turbo && cgo

// The colour loops of kernels.go and render.go, with the same results.
#include "turbo.h"

// Multiplies by factor / 2^15 and rounds: one instruction on x86 and on Arm.
HR_INLINE int16_t scaled(int16_t value, int16_t factor) { return ((value * factor >> 14) + 1) >> 1; }

HR_INLINE uint8_t level(int16_t value) {
  int16_t positive = value < 0 ? 0 : value;
  return positive > 255 ? 255 : positive;
}

HR_INLINE void to_rgb(uint8_t *restrict ys, uint8_t *restrict cbs, uint8_t *restrict crs, size_t count) {
  for (size_t i = 0; i < count; i++) {
    int16_t y = ys[i], cb = cbs[i] - 128, cr = crs[i] - 128;
    ys[i] = level(y + cr + scaled(cr, 13173));
    cbs[i] = level(y - ((int16_t)(scaled(cb * 64, 11277) + scaled(cr * 64, 23401) + 32) >> 6));
    crs[i] = level(y + cb + scaled(cb, 25297));
  }
}

#ifdef __x86_64__
#include <immintrin.h>

HR_AVX2 HR_INLINE __m256i times(__m256i values, int16_t factor) { return _mm256_mulhrs_epi16(values, _mm256_set1_epi16(factor)); }

HR_AVX2 HR_INLINE __m256i widened(__m256i bytes, int upper) {
  return upper ? _mm256_unpackhi_epi8(bytes, _mm256_setzero_si256()) : _mm256_unpacklo_epi8(bytes, _mm256_setzero_si256());
}

// Compilers widen the loop above to 32 bits, which makes it several times slower.
HR_AVX2 static void to_rgb_avx2(uint8_t *ys, uint8_t *cbs, uint8_t *crs, size_t count) {
  for (; count >= 32; count -= 32, ys += 32, cbs += 32, crs += 32) {
    __m256i reds[2], greens[2], blues[2], middle = _mm256_set1_epi16(128);
    for (int half = 0; half < 2; half++) {
      __m256i y = widened(_mm256_loadu_si256((__m256i *)ys), half);
      __m256i cb = _mm256_sub_epi16(widened(_mm256_loadu_si256((__m256i *)cbs), half), middle);
      __m256i cr = _mm256_sub_epi16(widened(_mm256_loadu_si256((__m256i *)crs), half), middle);
      __m256i purple = _mm256_add_epi16(times(_mm256_slli_epi16(cb, 6), 11277), times(_mm256_slli_epi16(cr, 6), 23401));
      reds[half] = _mm256_add_epi16(_mm256_add_epi16(y, cr), times(cr, 13173));
      greens[half] = _mm256_sub_epi16(y, times(purple, 1 << 9));
      blues[half] = _mm256_add_epi16(_mm256_add_epi16(y, cb), times(cb, 25297));
    }
    _mm256_storeu_si256((__m256i *)ys, _mm256_packus_epi16(reds[0], reds[1]));
    _mm256_storeu_si256((__m256i *)cbs, _mm256_packus_epi16(greens[0], greens[1]));
    _mm256_storeu_si256((__m256i *)crs, _mm256_packus_epi16(blues[0], blues[1]));
  }
  to_rgb(ys, cbs, crs, count);
}
#else
#define to_rgb_avx2 to_rgb
#endif

void hr_to_rgb(int simd, uint8_t *ys, uint8_t *cbs, uint8_t *crs, size_t count) {
  simd ? to_rgb_avx2(ys, cbs, crs, count) : to_rgb(ys, cbs, crs, count);
}

HR_INLINE void interleave(uint8_t *restrict out, const uint8_t *reds, const uint8_t *greens, const uint8_t *blues, size_t count) {
  for (size_t i = 0; i < count; i++) out[3 * i] = reds[i], out[3 * i + 1] = greens[i], out[3 * i + 2] = blues[i];
}

HR_AVX2 static void interleave_avx2(uint8_t *out, const uint8_t *reds, const uint8_t *greens, const uint8_t *blues, size_t count) {
  interleave(out, reds, greens, blues, count);
}

void hr_interleave(int simd, uint8_t *out, const uint8_t *reds, const uint8_t *greens, const uint8_t *blues, size_t count) {
  simd ? interleave_avx2(out, reds, greens, blues, count) : interleave(out, reds, greens, blues, count);
}
