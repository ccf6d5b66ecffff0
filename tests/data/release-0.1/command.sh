kernary run 'add(a.npy, b.npy, alpha=2)' -o c.npy
kernary explain 'add(f32[2,3], f32[3])' --bundle model.kbundle
