// Pauses DEPTH: prints the median gap in its own clock readings, in ns. Under a profiler, a gap is a
// sample. It spins under that many frames of three methods, which are compiled first.
import java.util.Arrays;

public class Pauses {
    static final long LEAST_GAP_NS = 700;
    static final long[] gaps = new long[1 << 18];
    static int count;

    static void spin(long lengthNs) {
        for (long last = System.nanoTime(), end = last + lengthNs, now; last < end; last = now) {
            now = System.nanoTime();
            if (now - last > LEAST_GAP_NS && count < gaps.length) gaps[count++] = now - last;
        }
    }

    static void callFirst(int depth, long lengthNs) {
        if (depth > 0) callSecond(depth - 1, lengthNs);
        else spin(lengthNs);
    }

    static void callSecond(int depth, long lengthNs) {
        callThird(depth - 1, lengthNs);
    }

    static void callThird(int depth, long lengthNs) {
        callFirst(depth - 1, lengthNs);
    }

    public static void main(String[] arguments) {
        int depth = Integer.parseInt(arguments[0]);
        for (int i = 0; i < 20000; i++) callFirst(depth, 20_000);
        count = 0;
        for (int i = 0; i < 2000; i++) callFirst(depth, 1_000_000);
        Arrays.sort(gaps, 0, count);
        System.out.println(gaps[count / 2]);
    }
}
