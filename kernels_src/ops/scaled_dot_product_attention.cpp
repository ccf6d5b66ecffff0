#ifdef KERNARY_CUDA
#include "../attention/cuda.h"
#else
#include "../attention/cpu.h"
#endif

inline void refuse_dropout(f64 dropout_p, Status& status) { status.fail_if(dropout_p != 0); }

// A float is known only at run time, so the last two overloads check dropout_p then.
// clang-format off
#pragma kernary general scaled_dot_product_attention(T<float>[*B, H, L, E] query, \
        T[*B, G, S, E] key, T[*B, G, S, V] value, Tensor<bool|float>[*B, H, L, S]? attn_mask = none, \
        int dropout_p = 0, bool is_causal = false, *, float? scale = none, bool enable_gqa = false) \
    -> T[*B, H, L, V] epilogue \
    check(dropout_p == 0, "dropout_p must be 0: only inference is supported") \
    broadcast(query, key, value) expand(attn_mask) \
    check(G == H || G == 1 || enable_gqa, "key has other heads than query, but enable_gqa is false") \
    check(G == H || (G > 0 && H % max(G, 1) == 0), "the heads of query must be a multiple of those of key") \
    cpu(attend_in_tiles(heads_of(out, query, key, value, attn_mask, is_causal, scale)(b, h), l)) \
        over(b < B, h < H, l < ceil_div(L, 32)) when(L > 4 && E <= 256 && V <= 256) \
        cost((S + 16) * (E + V) * 2) \
    cpu(attend_alone(heads_of(out, query, key, value, attn_mask, is_causal, scale)(b, h), l, v)) \
        over(b < B, h < H, l < ceil_div(L, 4), v < ceil_div(V, 256)) when(L <= 4 || E > 256 || V > 256) \
        cost(min(L, 4) * S * (E + V)) \
    cuda(attend_in_block(heads_of(out, query, key, value, attn_mask, is_causal, scale), H)) \
        grid(B * H * ceil_div(L, 16) * ceil_div(V, 128)) block(32, 4)
#pragma kernary general scaled_dot_product_attention(T<float>[B=1, H=1, L, E] query, \
        T[B=1, G=1, S, E] key, T[B=1, G=1, S, V] value, Tensor<bool|float>[B=1, H=1, L, S]? attn_mask = none, \
        int dropout_p = 0, bool is_causal = false, *, float? scale = none, bool enable_gqa = false) \
    -> T[B, H, L, V] ditto
#pragma kernary general scaled_dot_product_attention(T<float>[*B, H, L, E] query, \
        T[*B, G, S, E] key, T[*B, G, S, V] value, Tensor<bool|float>[*B, H, L, S]? attn_mask = none, \
        float dropout_p, bool is_causal = false, *, float? scale = none, bool enable_gqa = false) \
    -> T[*B, H, L, V] broadcast(query, key, value) expand(attn_mask) \
    check(G == H || G == 1 || enable_gqa, "key has other heads than query, but enable_gqa is false") \
    check(G == H || (G > 0 && H % max(G, 1) == 0), "the heads of query must be a multiple of those of key") \
    cpu(attend_in_tiles(heads_of(out, query, key, value, attn_mask, is_causal, scale)(b, h), l)) \
        over(b < B, h < H, l < ceil_div(L, 32)) when(L > 4 && E <= 256 && V <= 256) \
        cost((S + 16) * (E + V) * 2) \
    cpu(attend_alone(heads_of(out, query, key, value, attn_mask, is_causal, scale)(b, h), l, v)) \
        over(b < B, h < H, l < ceil_div(L, 4), v < ceil_div(V, 256)) when(L <= 4 || E > 256 || V > 256) \
        cost(min(L, 4) * S * (E + V)) \
    cuda(attend_in_block(heads_of(out, query, key, value, attn_mask, is_causal, scale), H)) \
        grid(B * H * ceil_div(L, 16) * ceil_div(V, 128)) block(32, 4) \
    body(refuse_dropout(dropout_p, status)) over() fails("dropout_p must be 0: only inference is supported")
#pragma kernary general scaled_dot_product_attention(T<float>[B=1, H=1, L, E] query, \
        T[B=1, G=1, S, E] key, T[B=1, G=1, S, V] value, Tensor<bool|float>[B=1, H=1, L, S]? attn_mask = none, \
        float dropout_p, bool is_causal = false, *, float? scale = none, bool enable_gqa = false) \
    -> T[B, H, L, V] ditto
// clang-format on
