opc.func @main(%a: f32[n,3], %b: f32[4,5]) {
  %y = opc.matmul(%a, %b)
  opc.return %y
}
