//go:build gc && !go1.28 && !xtcportable

#include "textflag.h"

TEXT ·getg(SB), NOSPLIT, $0-8
	MOVQ (TLS), BX
	MOVQ BX, ret+0(FP)
	RET
