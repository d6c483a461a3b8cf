#pragma once

/// Compiles a function, and all that it calls, once for each vector width; the loader picks one.
#if defined(__x86_64__) && !defined(__clang__)
#define ENDPROMPT_SIMD_CLONES [[gnu::target_clones("avx512f", "avx2", "default"), gnu::flatten]]
#else
#define ENDPROMPT_SIMD_CLONES
#endif
