kernary run 'add(a.npy, b.npy, alpha=2)' -o c.npy
echo '{"calls": ["add(f32[A,B], f32[A,B])"]}' > kernels.json
kernary precompile kernels.json -o model.kbundle
kernary run 'add(a.npy, b.npy)' --bundle model.kbundle --on-miss error   # two f32 matrices
