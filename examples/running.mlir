// The AI Core has no scan, so for Ascend this needs --fallback aicpu.
opc.func @main(%x: f32[n]) -> (y: f32[n]) {
  %sums = opc.cumsum(%x, axis=0)
  %y = opc.exp(%sums)
  opc.return %y
}
