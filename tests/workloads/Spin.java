/** Works in compiled methods for as many seconds as its argument says. */
public class Spin {
    static volatile long sink;

    static void mix() {
        for (int i = 0; i < 20000; i++) {
            sink = sink * 31 + 7;
        }
    }

    public static void main(String[] arguments) {
        long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1000000000L;
        while (System.nanoTime() < end) {
            mix();
        }
    }
}
