//go:build gc

#include "textflag.h"

// The assembler has no name for PREFETCHW, which is 0F 0D /1.
TEXT ·Prefetch(SB), NOSPLIT, $0-8
	MOVQ c+0(FP), AX
	BYTE $0x0F; BYTE $0x0D; BYTE $0x08                                                   // (AX)
	BYTE $0x0F; BYTE $0x0D; BYTE $0x48; BYTE $0x40                                       // 64(AX)
	BYTE $0x0F; BYTE $0x0D; BYTE $0x88; BYTE $0x80; BYTE $0x00; BYTE $0x00; BYTE $0x00 // 128(AX)
	RET
