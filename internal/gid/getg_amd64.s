//go:build gc

#include "textflag.h"

TEXT ·getg(SB), NOSPLIT, $0-8
	MOVQ (TLS), BX
	MOVQ BX, ret+0(FP)
	RET
