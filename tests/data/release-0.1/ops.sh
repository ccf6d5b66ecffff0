kernary ops   # lists every declaration
kernary run 'softmax(f32[2,5], dim=-1)'
