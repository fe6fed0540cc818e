#include "textflag.h"

// Out starts at a multiple of 64 bytes, and holds a multiple of 8 values, but not none.
#define WIDEN(extend, half, whole) \
	MOVQ     tokens_base+0(FP), SI \
	MOVQ     out_base+24(FP), DI \
	MOVQ     out_len+32(FP), CX \
line: \
	extend   (SI), Y0 \
	extend   half(SI), Y1 \
	VMOVNTDQ Y0, (DI) \
	VMOVNTDQ Y1, 32(DI) \
	ADDQ     $whole, SI \
	ADDQ     $64, DI \
	SUBQ     $8, CX \
	JNZ      line \
	VZEROUPPER \
	RET

// func stream16(tokens []uint16, out []int64)
TEXT ·stream16(SB), NOSPLIT, $0-48
	WIDEN(VPMOVZXWQ, 8, 16)

// func stream32(tokens []int32, out []int64)
TEXT ·stream32(SB), NOSPLIT, $0-48
	WIDEN(VPMOVSXDQ, 16, 32)

// func publish()
TEXT ·publish(SB), NOSPLIT, $0-0
	SFENCE
	RET
