kernary run 'tanh(f32[64])' --cache first                     # compiles, and uploads
kernary run 'tanh(f32[64])' --cache second --on-miss error    # hits
printf '%s\n' 'tanh(f32[N])' 'exp(f32[N])' 'add(f32[N], f32[N])' > calls.txt
kernary precompile calls.txt --target x86-64-v3 --shard 1/2 -o 1.kbundle
kernary precompile calls.txt --target x86-64-v3 --shard 2/2 -o 2.kbundle
kernary merge 1.kbundle 2.kbundle -o model.kbundle
