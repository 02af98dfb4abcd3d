// PASSES: infer-shapes,canonicalize-dims,decompose-for-cpu,dce
// The padding is the zero point, the product is of bytes, and the scale comes after it.
// CHECK: opc.border(%x,
// CHECK-SAME: u8[1,4,7,7]
// CHECK: opc.contract({{.*}}dtype=i32
// CHECK: opc.multiply({{.*}}) : f32[1,8,1,5,5]
opc.func @main(%x: u8[1,4,5,5], %w: i8[8,4,3,3], %scale: f32[]) {
  %wide = opc.cast(%x, dtype=f32)
  %steps = opc.subtract(%wide, 3.0)
  %real = opc.multiply(%steps, %scale)
  %weight = opc.cast(%w, dtype=f32)
  %y = opc.conv(%real, %weight, padding=[1])
  opc.return %y
}
