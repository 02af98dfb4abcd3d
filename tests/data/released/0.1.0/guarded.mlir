opc.func @main(%a: f32[n,k], %b: f32[m,5]) {
  %y = opc.matmul(%a, %b)
  opc.return %y
}
