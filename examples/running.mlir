// The AI Core of ascend310p has no scan, so there this needs --fallback aicpu.
opc.func @main(%x: f32[n]) -> (y: f32[n]) {
  %sums = opc.cumsum(%x, axis=0)
  %y = opc.exp(%sums)
  opc.return %y
}
