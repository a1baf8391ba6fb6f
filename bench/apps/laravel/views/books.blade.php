<ul>
@foreach ($books as $book)
    <li><a href="{{ url('/book', $book->id) }}">{{ $book->title }}</a> by {{ $book->author->name }},
        {{ $book->published->format('F Y') }}: {{ collect($book->tags)->join(', ') }}</li>
@endforeach
</ul>
