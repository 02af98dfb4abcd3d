builtin.module attributes {opc.version = 1 : i64} {
  opc.func @main(%x: f32[n,40], %scale: f64 = 2.0) -> (y: f32[n,40]) {
    %0 = opc.constant(value="wccf1652d38b58e648b0a026d", dtype=f32, shape=[40, 40]) : f32[40,40]
    %1 = opc.matmul(%x, %0) : f32[n,40]
    %2 = opc.cast(%scale, dtype=f32) : f32[]
    %y = opc.multiply(%1, %2) : f32[n,40]
    opc.return %y
  }
}
