// A bank of log-spaced frequencies: each sample of a batch excites all of them, and a softmax picks among them.
// `batch` is a named dim. `steps` and `base` are parameters that each call may set.
opc.func @main(%x: f32[batch,1], %gain: f32[1], %steps: i64 = 16, %base: f32 = 10.0) -> (y: f32[batch,?]) {
  // As in PyTorch, -1 keeps a dim. Inference fills in each `?`, and types may be left out.
  %samples = opc.expand(%x, shape=[-1, %steps], convention=torch) : f32[batch,?]
  %frequencies = opc.logspace(-1.0, 1.0, steps=%steps, base=%base) : f32[?]
  %bank = opc.broadcast_to(%frequencies, shape=[batch, %steps]) : f32[?,?]
  %phase = opc.multiply(%samples, %bank)
  %wave = opc.sin(%phase)
  %response = opc.multiply(%wave, %gain)
  %y = opc.softmax(%response, axis=-1)
  opc.return %y
}
