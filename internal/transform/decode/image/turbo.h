// What the Go code calls. No function keeps a pointer that it was given.
#ifndef HEADRACE_TURBO_H
#define HEADRACE_TURBO_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
  void *bytes;
  size_t size;
} hr_buffer;

// Memory that lasts from image to image. It starts as zeros.
typedef struct {
  hr_buffer samples, bits, tables, rows;
} hr_scratch;

// Returns at least size bytes of any value, or NULL.
void *hr_reserve(hr_buffer *buffer, size_t size);
void hr_release(hr_scratch *scratch);

// As the Go type plane, inside the scratch's samples.
typedef struct {
  size_t offset;
  int stride, rows, left, top, width, height, sub_x, sub_y;
} hr_plane;

typedef struct {
  unsigned width, height;       // of the image
  int reduction;                // 1, 2, 4 or 8
  int left, top, right, bottom; // the pixels wanted, after the reduction
  int gray;                     // luma is enough
  int exact;                    // give libjpeg's own RGB
} hr_request;

enum { HR_GRAY, HR_RGB, HR_YCC };

typedef struct {
  int space;
  hr_plane planes[3];
  char error[200];
} hr_picture;

// Returns 0, with the cause in picture->error, if the file is broken.
int hr_decode_jpeg(hr_scratch *scratch, const uint8_t *file, size_t size, hr_request request, hr_picture *picture);
const char *hr_library_version(void);

// Takes two of the Go type filter. Returns 0 if there is no memory.
int hr_resize(hr_scratch *scratch, int simd, uint8_t *out, const uint8_t *pix, size_t stride, int width,
              const int32_t *x_first, const int32_t *x_counts, const int16_t *x_weights, int x_taps, int x_outputs,
              const int32_t *y_first, const int32_t *y_counts, const int16_t *y_weights, int y_taps, int y_outputs);
void hr_to_rgb(int simd, uint8_t *ys, uint8_t *cbs, uint8_t *crs, size_t count);
void hr_interleave(int simd, uint8_t *out, const uint8_t *reds, const uint8_t *greens, const uint8_t *blues, size_t count);
uint64_t hr_sum_luma(int simd, const uint8_t *reds, const uint8_t *greens, const uint8_t *blues, size_t count);
void hr_saturate(int simd, uint8_t *reds, uint8_t *greens, uint8_t *blues, size_t count, int factor);
void hr_turn_hue(int simd, uint8_t *reds, uint8_t *greens, uint8_t *blues, size_t count, int sixths);

// A function marked HR_AVX2 may run only where this is true. HR_INLINE bodies are compiled into both kinds.
int hr_has_avx2(void);
#define HR_INLINE static inline __attribute__((always_inline))
#ifdef __x86_64__
#define HR_AVX2 __attribute__((target("avx2,bmi,bmi2")))
#else
#define HR_AVX2
#endif

#endif
