kernary keygen release      # release.key is secret; release.pub is not
echo 'tanh(f32[N])' > calls.txt
kernary precompile calls.txt -o model.kbundle --sign release.key
kernary verify model.kbundle --trust release.pub
kernary run 'tanh(f32[8])' --bundle model.kbundle --trust release.pub
