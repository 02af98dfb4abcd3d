// PASSES: canonicalize-dims,decompose,encode-types,dce
opc.func @main(%z: c64[n], %q: u4[n]) -> (y: f32[n]) {
  %b = opc.imag(%z)
  %w = opc.cast(%q, dtype=f32)
  %y = opc.add(%b, %w)
  opc.return %y
}
// CHECK: opc.func @main(%z: f32[n,2], %q: u8[n]) -> (y: f32[n])
// CHECK: opc.strided(%z, starts=[0, 1], shape=[n, 1]
// CHECK: opc.bitwise_left_shift(%q
// CHECK-NOT: c64
