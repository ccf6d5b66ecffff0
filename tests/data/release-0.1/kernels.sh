kernary run 'swiglu(f32[4,8], bf16[8], beta=0.5)' --kernels ops.cpp
