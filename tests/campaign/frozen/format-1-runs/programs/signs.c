/* Each element is negative, zero or positive, so N of them have 3^N paths. */
int balance(const int *values) {
    int sum = 0;
    for (int i = 0; i < N; i++) {
        if (values[i] < 0) sum--;
        else if (values[i] > 0) sum++;
    }
    return sum;
}
