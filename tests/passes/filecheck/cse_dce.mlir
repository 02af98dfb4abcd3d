// PASSES: infer-shapes,cse,dce
// CHECK: %a = opc.exp(%x)
// CHECK-NEXT: opc.sum(%a, axes=[0])
// CHECK-NEXT: opc.sum(%a, axes=[1])
// CHECK-NEXT: opc.return
opc.func @main(%x: f32[2,2]) {
  %a = opc.exp(%x)
  %b = opc.exp(%x)
  %unused = opc.log(%b)
  %s = opc.sum(%a, axes=[0])
  %t = opc.sum(%b, axes=[1])
  opc.return %s, %t
}
