// PASSES: canonicalize-dims,decompose,cse,dce,fuse,lower,vectorize,choose-tails
opc.func @main(%x: f32[n], %y: f32[64], %z: f32[21]) {
  // CHECK: cpu.for(index=$0, extent=n, {{.*}}parts=[whole, partial])
  %a = opc.negative(%x)
  // Whole steps cover it.
  // CHECK: cpu.for(index=$0, extent=64, lanes=8, lane_bytes=4{{(, unroll=[0-9]+)?}})
  %b = opc.negative(%y)
  // The last vector is moved back to end with the loop.
  // CHECK: cpu.for(index=$0, extent=21, {{.*}}overlap])
  %c = opc.negative(%z)
  opc.return %a, %b, %c
}
