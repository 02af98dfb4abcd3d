builtin.module attributes {opc.version = 1 : i64} {
  opc.func @main(%x: f32[n,40], %scale: f32 = 2.0) -> (y: f32[n,40]) {
    %0 = opc.constant(value="w3c2ce71b563102fea118ea39", dtype=f32, shape=[40, 40]) : f32[40,40]
    %1 = opc.matmul(%x, %0) : f32[n,40]
    %y = opc.multiply(%1, %scale) : f32[n,40]
    opc.return %y
  }
}
