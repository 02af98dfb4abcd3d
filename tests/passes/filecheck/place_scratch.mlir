// PASSES: canonicalize-dims,decompose,cse,dce,fuse,lower,vectorize,cache-rows,place-scratch
// Two rows of 40,000 bytes do not both fit on the stack.
opc.func @main(%x: f32[n,10000], %y: f32[n,10000]) {
  %a = opc.softmax(%x)
  %b = opc.softmax(%y)
  %z = opc.add(%a, %b)
  opc.return %z
}
// CHECK: cpu.scratch(on_stack=10000) : f32[10000]
// CHECK: cpu.scratch(on_stack=0) : f32[10000]
