// PASSES: canonicalize-dims,decompose,multiply-bytes,dce
// The unsigned codes move by 128, and the scales come after the product.
// CHECK: opc.bitwise_xor({{.*}}i8[n,4]
// CHECK: opc.contract({{.*}}dtype=i32
// CHECK: opc.multiply({{.*}}f32[n,3]
opc.func @main(%x: u8[n,4], %w: i8[4,3]) {
  %codes = opc.cast(%x, dtype=f32)
  %centred = opc.subtract(%codes, 7.0)
  %a = opc.multiply(%centred, 0.5)
  %weights = opc.cast(%w, dtype=f32)
  %b = opc.multiply(%weights, 0.25)
  %y = opc.matmul(%a, %b)
  opc.return %y
}
