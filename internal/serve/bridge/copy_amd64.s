#include "textflag.h"

// func prefetch(value []byte)
TEXT ·prefetch(SB), NOSPLIT, $0-24
	MOVQ    value_base+0(FP), AX
	MOVQ    value_len+8(FP), BX
	MOVQ    $1024, CX
	CMPQ    BX, CX
	CMOVQGT CX, BX

line:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	SUBQ       $64, BX
	CMPQ       BX, $-63
	JGT        line
	RET

// func streamLines(to, from []byte)
// To starts at a multiple of 64 bytes, and is a multiple of them, but not none.
TEXT ·streamLines(SB), NOSPLIT, $0-48
	MOVQ to_base+0(FP), DI
	MOVQ to_len+8(FP), CX
	MOVQ from_base+24(FP), SI

line:
	PREFETCHNTA 1024(SI)
	MOVOU       (SI), X0
	MOVOU       16(SI), X1
	MOVOU       32(SI), X2
	MOVOU       48(SI), X3
	MOVNTO      X0, (DI)
	MOVNTO      X1, 16(DI)
	MOVNTO      X2, 32(DI)
	MOVNTO      X3, 48(DI)
	ADDQ        $64, SI
	ADDQ        $64, DI
	SUBQ        $64, CX
	JNZ         line
	SFENCE
	RET
