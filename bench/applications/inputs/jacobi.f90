program jacobi
  real(8), allocatable :: u(:,:)[:], v(:,:)
  real(8) :: squares
  integer :: step, me, images

  me = this_image()
  images = num_images()
  allocate(u(64, 0:17)[*], v(64, 16))
  u = me
  sync all
  do step = 1, 20000
    u(:, 0)[mod(me, images) + 1] = u(:, 16)
    u(:, 17)[mod(me + images - 2, images) + 1] = u(:, 1)
    sync all
    v = 0.5 * (u(:, 0:15) + u(:, 2:17)) + 1d-3 * me
    u(:, 1:16) = v
    squares = sum(v * v)
    call co_sum(squares)
  end do
  if (me == 1) print *, 'RESULT', squares
end program
