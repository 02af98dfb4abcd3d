opc.func @main(%x: f32[n,1], %w: f32[64]) -> (y: f32[n,?]) {
  %wide = opc.expand(%x, shape=[-1, 64], convention=torch)
  %scaled = opc.multiply(%wide, %w)
  %y = opc.square(%scaled)
  opc.return %y
}
