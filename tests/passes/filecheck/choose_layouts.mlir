// PASSES: infer-shapes,canonicalize-dims,decompose-for-cpu,dce,fuse,choose-layouts
// What lies between the convolutions has its channels last, and the result keeps its order.
// CHECK: opc.fusion({{.*}} : f32[1,7,7,16]
// CHECK: opc.border(
// CHECK: opc.fusion({{.*}} : f32[1,8,5,5]
opc.func @main(%x: f32[1,4,5,5], %v: f32[16,4,1,1], %w: f32[8,16,3,3]) {
  %hidden = opc.conv(%x, %v)
  %active = opc.tanh(%hidden)
  %y = opc.conv(%active, %w, padding=[1])
  opc.return %y
}
