kernary run 'norm(bf16[8,768], dim=[1], eps=1e-6)' --kernels ops.cpp
kernary run 'standardise(f32[8,768])' --kernels ops.cpp
kernary run 'foreach_add([f32[3], bf16[2,2]], [f32[3], bf16[2,2]], alpha=2)'
kernary run 'momentum([f32[4], f32[2]], [f32[4], f32[2]], [f32[4], f32[2]], 0.1)' --kernels ops.cpp
