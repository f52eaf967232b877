#!/busybox sh
# The first process: load the drivers, find the system disk, and start its init.
/busybox mount -t proc proc /proc # the shell finds the other applets through it
mount -t devtmpfs dev /dev
exec </dev/console >/dev/console 2>&1
load() { for module in /modules/"$1"/*; do [ ! -e "$module" ] || insmod "$module"; done; }
load devices &
load disk
until root=$(findfs LABEL=standin 2>/dev/null); do usleep 20000; done
mount -t ext4 -o noatime "$root" /root
wait
mount --move /dev /root/dev
mount --move /proc /root/proc
exec /busybox switch_root /root /sbin/init
